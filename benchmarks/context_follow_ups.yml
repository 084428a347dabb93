# Model-written and model-labelled; every name and figure is invented. context_follow_ups.py makes conversations of it.
# A fact is: its label, its sentence, its values, how it is asked of one thing, and how of two.
en:
  introduce: ["Tell me about {A}", "what is {A}", "{A}?", "I'm interested in {A}", "info on {A} please", "do you have {A}"]
  describe: ["{A} is a popular choice.", "Certainly. {about}", "{about}", "Here you are."]
  answer: ["{fact}", "For {A}: {value}.", "{value}.", "That would be {value}."]
  named: ["{ask} for {A}", "{A}: {ask}", "back to {A}, {ask}"]
  same_question: ["and {A}?", "what about {A}", "no, I meant {A}", "sorry, {A}", "{A} instead", "same for {A}"]
  the_other: ["and the other one?", "what about the other", "and the previous one"]
  by_order: ["{ask}, the {nth} one", "for the {nth} one, {ask}", "the {nth} option: {ask}"]
  ordinals: [first, second, third]
  against_it: ["how does {A} compare with it on {label}", "is {A} better than that on {label}?", "{A} vs this one, {label}"]
  both: ["which is better on {label}", "compare their {label}", "{label} of both?", "any difference in {label}", "{label}, side by side", "which one wins for {label}"]
  list: [["what do you offer", "show me the range"], ["We have:\n1. {0}\n2. {1}\n3. {2}", "There are three: {0}, {1} and {2}.", "You could try {0}, {1} or {2}."]]
  rework: ["translate that into French", "say that again in plain words", "in German please", "make it shorter", "can you rephrase your last reply", "turn that into an email", "repeat that", "as a table please"]
  recap: ["summarise our conversation", "recap please", "what have we covered", "give me the main points of this chat", "tl;dr of all the above"]
  unrelated: ["Who composed the opera Carmen?", "Do you sell dog food?", "is it going to rain in Lisbon tomorrow", "how do I reset my password", "tell me a joke"]
  policies:
    - [Payment, "We take cards and bank transfers. Invoices are due within 14 days. Cheques are not accepted.", ["can I pay by cheque", "cheques ok?"], "Cheques are not accepted"]
    - [Complaints, "Write to the customer team. You will hear back in five working days. An ombudsman can review the outcome.", ["how do I make complaints", "complaints?"], "Write to the customer team"]
    - [Opening hours, "The office opens at nine on weekdays. It closes at noon on Saturdays. Parking is behind the building.", ["is the office open on Saturdays", "open Saturdays?"], "closes at noon on Saturdays"]
    - [Privacy, "Records are kept for six years. You may ask for a copy of your data. We never sell it.", ["how long are my records kept", "do you keep records"], "kept for six years"]
  fields:
    - names: [Swift 300, Ranger, Metro Fold]
      about: "{A} is an electric bicycle with a steel frame and a rear rack. Mudguards and lights are fitted."
      facts:
        - [weight, "It weighs {}.", [17 kg, 24 kg, 15 kg], ["how heavy is it", "weight?"], ["easier to carry upstairs?", "which is the heavy one", "lightest?"]]
        - [range, "A charge gives a range of {}.", [60 km, 110 km, 45 km], ["what's the range", "how far on a charge"], ["goes further on a charge?", "longer range?"]]
        - [price, "It costs {}.", ["$1,290", "$2,150", "$990"], ["how much", "and the price?"], ["cheaper one?", "which costs less", "big price gap?"]]
    - names: [Bronze Cover, Silver Cover, Gold Cover]
      about: "{A} is a pet insurance policy for cats and dogs. Claims are made in the app and paid to the vet."
      facts:
        - [excess, "The excess is {}.", [£250, £120, £60], ["what's the excess", "excess?"], ["lower excess?", "who has the smaller excess"]]
        - [limit, "The yearly limit is {}.", ["£2,000", "£6,000", "£15,000"], ["what is its yearly limit", "is there a limit"], ["higher limit?", "more generous limit of the two"]]
        - [waiting period, "The waiting period is {}.", [30 days, 14 days, 5 days], ["any waiting period", "how long is the waiting period"], ["shorter waiting period?"]]
    - names: [Intro to Welding, Furniture Making, Stained Glass]
      about: "{A} is an evening course for adults, taught in our own workshop. Tools and aprons are provided."
      facts:
        - [length, "It lasts {}.", [6 weeks, 12 weeks, 8 weeks], ["how long does it last", "how many weeks"], ["quicker to finish?", "which takes longer"]]
        - [fee, "The fee is {}.", [€340, €610, €275], ["what does it cost", "fee?"], ["more affordable?", "which is dearer"]]
        - [class size, "The class size is {}.", [8 people, 14 people, 11 people], ["what's the class size", "how big is the class"], ["smaller class?"]]
zh:
  introduce: ["介绍一下{A}", "{A}怎么样", "想了解{A}", "{A}是什么", "有{A}吗", "看看{A}"]
  describe: ["{A}很受欢迎。", "好的。{about}", "{about}", "请看资料。"]
  answer: ["{fact}", "{A}是{value}。", "{value}。", "是{value}哦。"]
  named: ["{A}{ask}", "回到{A}，{ask}", "再问下{A}{ask}"]
  same_question: ["{A}呢", "那{A}呢？", "不对，我问的是{A}", "说错了，是{A}", "换成{A}"]
  the_other: ["另一个呢", "另外一款呢", "前面那个呢"]
  by_order: ["第{nth}个{ask}", "第{nth}款{ask}", "第{nth}种的话，{ask}"]
  ordinals: [一, 二, 三]
  against_it: ["{A}的{label}跟它比怎么样", "{A}和这个比{label}呢", "{A}比它{label}好吗"]
  both: ["{label}哪个好", "对比下{label}", "两个的{label}分别是多少", "{label}差得多吗", "{label}谁强", "{label}一样吗"]
  list: [["你们都有什么", "有哪些可以选"], ["目前有：\n1. {0}\n2. {1}\n3. {2}", "一共三种：{0}、{1}和{2}。", "可以看看{0}、{1}或者{2}。"]]
  rework: ["翻译成英文", "说得通俗些", "用日语说", "太长了，短一点", "把刚才的回答改成邮件", "再说一遍", "列成表格"]
  recap: ["总结一下我们的对话", "回顾下刚才聊的", "把以上内容汇总一下", "前面都说了啥"]
  unrelated: ["红楼梦是谁写的？", "你们卖狗粮吗", "明天上海下雨吗", "怎么修改登录密码", "讲个笑话"]
  policies:
    - [付款方式, "支持微信和银行转账。对公转账三天内到账。不收现金。", ["能付现金吗", "收现金不"], "不收现金"]
    - [投诉渠道, "请致电客户关怀部。五个工作日内答复。对结果不满意可以申请复核。", ["怎么投诉", "如何投诉你们"], "致电客户关怀部"]
    - [营业时间, "营业厅工作日九点开门。周六中午关门。楼后可以停车。", ["营业厅周六开门吗", "周六营业吗"], "周六中午关门"]
    - [隐私说明, "个人记录保存六年。可以申请导出自己的数据。我们不会出售数据。", ["个人记录保存多久", "记录保存几年"], "保存六年"]
  fields:
    - names: [畅享套餐, 青春卡, 全家享]
      about: "{A}是一款手机资费方案，全国接听免费。可以在营业厅或网上办理。"
      facts:
        - [月费, "月费{}。", [129元, 39元, 199元], ["多少钱一个月", "月费呢"], ["谁便宜", "哪个划算些", "实惠的是？"]]
        - [流量, "每月含流量{}。", [60GB, 25GB, 150GB], ["流量有多少", "流量够用吗"], ["谁的流量多", "流量大的是哪款"]]
        - [合约期, "合约期{}。", [24个月, 6个月, 36个月], ["合约期多久", "它有合约吗"], ["合约短一点的是"]]
    - names: [净界W8, 净界W8 Plus, 小旋风]
      about: "{A}是一台滚筒洗衣机，带除菌程序。机身为银灰色，包上门安装。"
      facts:
        - [容量, "洗涤容量{}。", [8公斤, 12公斤, 5公斤], ["容量多大", "能洗多少"], ["谁能装", "大的是哪台"]]
        - [噪音, "脱水噪音{}。", [68分贝, 62分贝, 74分贝], ["噪音大吗", "脱水吵不吵"], ["哪台安静", "噪音小点的呢"]]
        - [售价, "售价{}。", [2399元, 3699元, 1099元], ["什么价", "那价格呢"], ["贵的是哪个", "差多少钱"]]
    - names: [云南六日游, 桂林四日游, 西北环线]
      about: "{A}是一条跟团线路，全程有导游陪同。含往返交通和住宿。"
      facts:
        - [团费, "团费每人{}。", [4280元, 2180元, 6900元], ["团费多少", "要花多少钱"], ["去哪个花钱少", "谁贵"]]
        - [成团人数, "成团人数为{}。", [16人, 25人, 10人], ["几个人成团", "成团人数呢"], ["人数少些的是"]]
        - [出发日, "出发日是{}。", [每周二, 每周五, 每周日], ["哪天出发", "这个什么时候出发"], ["出发是同一天吗"]]
