"""Everyday attributes of goods, orders and places, so that "how heavy", "重量" and `weight` meet.

A question asks for an attribute in other words than a record names it, and often in another language.
Anything beyond these common ones is for the semantic scorer, or for an owner's field rules.
"""

from typing import NamedTuple


class Attribute(NamedTuple):
    names: str
    """The attribute's names in texts and keys. A query that uses one asks for the attribute."""
    asked_as: str = ""
    shape: str = ""
    """A pattern for its values, in either letter case."""


_MONTHS = "january|february|march|april|june|july|august|september|october|november|december"
_NUMBER = r"(?:\d|[两二三四五六七八九十百千万半]|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve)\b)"

ATTRIBUTES = (
    Attribute(
        "price, cost, fee, fare, amount, total, charge, 价格, 售价, 价钱, 费用, 金额, 消费, 価格, 値段, 料金",
        "how much, cheap, cheaper, cheapest, expensive, budget, pay, paid, spend,"
        " 钱, 价, 贵, 多少钱, 便宜, 预算, 收费, 花了多少, いくら, 安い",
        r"[$€£¥]\s?\d|\d\s?(?:元|块|円|dollars|euros|usd|eur|yuan)",
    ),
    Attribute(
        "date, day, 日期, 日付",
        "when, year, month, decade, century, 时候, 何时, 哪天, 哪年, 哪一年, 年代, 几号, いつ",
        rf"\b(?:1\d|20)\d\ds?\b|\d[年月日]|世纪|\d(?:st|nd|rd|th)\b|\b(?:{_MONTHS}|tomorrow|[a-z]{{3,6}}day)\b",
    ),
    Attribute(
        "time, hours, 时间, 時間",
        "when, open, close, 时候, 几点, いつ, 何時",
        r"\d:\d\d|\d\s?(?:[ap]m\b|点|時)|o.clock|\b(?:morning|afternoon|evening|noon)\b",
    ),
    Attribute(
        "duration, 时长, 期限",
        "how long, 多久, 几天, 多长时间",
        rf"(?:{_NUMBER}|一|\bone)[\s-]?(?:\w+ing |个?工作)?"
        r"(?:min|hour|day|week|month|year|分钟|个?小时|[天日周]|个月)",
    ),
    Attribute(
        "phone, telephone, tel, mobile, 电话, 手机号, 電話",
        "call, contact, ring, dial, in touch, 号码, 联系, 致电, 拨, 座机, 連絡",
        r"(?<![\d-])(?!\d{4}-\d\d-)\d{2,4}[ -]\d{2,4}[ -]?\d{2,4}[ -]?\d\d",
    ),
    Attribute("email, e mail, 邮箱, 邮件, メール", "contact, mail, 联系", r"\w@\w"),
    Attribute(
        "address, location, street, 地址, 地点, 位置, 位于, 住所, 場所",
        "where, whereabouts, directions, get to, 怎么走, 怎么去, 地方, 在哪, 哪里, 哪儿, どこ",
        r"\b(?:road|avenue|ave|boulevard|blvd)\b|[路街道巷]\d|丁目|[于在][^，。]{1,10}[省市县州区镇村]",
    ),
    Attribute(
        "city, town, 城市", "where, place, area, location", r"\b(?:in|to|from|near|around|at) (?-i:[A-Z])"
    ),
    Attribute("status, progress, 状态, 进度, 状況, 状態", "ship, deliver, arrive, 发货, 到哪, 送达, 発送"),
    Attribute(
        "tracking, carrier, courier, shipment, 物流, 快递, 运单, 配送, 追跡",
        "parcel, package, 追踪, 跟踪, 包裹, 荷物",
    ),
    Attribute("refund, 退款, 返金", "money back, 退钱"),
    Attribute("warranty, guarantee, 保修, 质保, 保証"),
    Attribute("stock, inventory, available, 库存, 有货, 在庫"),
    Attribute("quantity, count, qty, 数量, 个数", "how many, 几, 多少, 多长, 多高, 多远, 何個", _NUMBER),
    Attribute(
        "weight, weigh, 重量, 净重, 重さ",
        "heavy, heavier, heaviest, lighter, lightest, 多重, 更重, 轻, 重い, 軽",
        r"\d\s?(?:k?g\b|grams|lbs?\b|oz\b|千?克|公斤)",
    ),
    Attribute(
        "size, dimensions, capacity, volume, 尺寸, 尺码, 容量, 大小, サイズ",
        "big, bigger, biggest, larger, largest, smaller, smallest, 多大, 更大, 更小, 大きい",
        r"\d\s?(?:[cm]m\b|m?l\b|lit[re]|inch|[mgt]b\b|sq|毫?升|厘米|英寸|平方)",
    ),
    Attribute("colour, color, 颜色, カラー"),
    Attribute("material, 材质, 材料, 素材", "made of"),
    Attribute("rating, score, stars, 评分, 评价, 評価"),
    Attribute("balance, 余额, 残高"),
    Attribute("discount, coupon, 折扣, 优惠, 割引"),
    Attribute("payment, card, 支付, 付款, 银行卡, 信用卡, 支払"),
    Attribute("birthday, birth, born, dob, 生日, 出生, 生年月日", "how old, 年纪, 年龄"),
)

KEYS = (
    Attribute(
        "amount, total, sum, 总价, 总额, 合计", "in all, altogether, spend, paid, bill, 总共, 一共, 实付"
    ),
    Attribute("created, placed, 创建, 下单"),
    Attribute("updated, modified, 更新, 修改"),
    Attribute("expires, expiry, due, deadline, 到期, 过期, 截止, 有效期"),
    Attribute("origin, departure, 出发, 起点, 始发"),
    Attribute("destination, arrival, 目的地, 终点, 到达"),
    Attribute("type, kind, category, 类型, 种类, 类别"),
    Attribute("level, tier, class, grade, cabin, 等级, 级别, 舱"),
    Attribute("member, membership, 会员"),
    Attribute("brand, make, 品牌, 牌子"),
    Attribute("model, version, 型号, 版本"),
    Attribute("zip, postcode, postal, 邮编, 邮政"),
    Attribute("country, 国家"),
    Attribute("state, province, 省份"),
    Attribute("last four, last4, 尾号, 后四位, 后4位, 卡号", "card number"),
    Attribute("insurance, 保险, 投保"),
    Attribute("baggage, luggage, bags, 行李"),
    Attribute("passenger, guest, traveller, 乘客, 旅客"),
    Attribute("seat, 座位"),
    Attribute("invoice, receipt, 发票, 收据"),
    Attribute("tax, vat, 税"),
    Attribute("points, credits, 积分"),
    Attribute("limit, quota, 限额, 额度"),
    Attribute("plan, subscription, 套餐, 订阅"),
    Attribute("reason, cause, error, 原因, 错误", "why, 为什么"),
    Attribute("note, remark, comment, 备注"),
    Attribute("owner, assignee, 负责人"),
    Attribute("department, 部门"),
    Attribute("temperature, 温度, 气温"),
    Attribute("url, link, 链接, 网址"),
)
"""Common keys of records. These words are too loose to look for in prose."""
