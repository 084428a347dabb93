"""The closed word classes of English, Chinese and Japanese that the compiler reads."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ABBREVIATIONS = _words(
    "mr mrs ms dr prof st mt ft jr sr vs e.g i.e cf approx fig vol ave gen col lt capt rev c ca v"
    " jan feb aug sep sept oct nov dec"
)

FUNCTION_WORDS = _words(
    """
    a an the this that these those some any each every all both either neither other another such
    i me my mine we us our you your he him his she her it its they them their there here one ones
    what which who whom whose when where why how much many more most less very too also again just only
    am is are was were be been being do does did done have has had having
    u ur im ive whats hows wheres cant dont doesnt didnt isnt pls thx
    can could may might must shall should will would s t d ll m re ve don doesn didn isn
    and or but if so as than then because while whether not no yes
    of in on at to for from by with about into over under up down out off between during through
    please thanks thank hello hi ok okay tell say said ask asked know want need give show let get got
    summarise summarize summary overview explain describe compare comparison difference differ versus vs
    """
)
"""Stop words: they say how a question is put, not what it is about."""

IRREGULAR_FORMS = {
    form: forms.split("/")[0]
    for forms in _words(
        """
        begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught child/children
        choose/chose/chosen come/came draw/drew/drawn drink/drank drive/drove/driven eat/ate/eaten
        fall/fell/fallen feed/fed fight/fought fly/flew/flown foot/feet forget/forgot/forgotten
        freeze/froze/frozen give/gave/given go/went/gone grow/grew/grown hear/heard hide/hid/hidden hold/held
        keep/kept lose/lost make/made man/men mean/meant meet/met pay/paid person/people
        rise/risen run/ran see/saw/seen sell/sold send/sent sing/sang/sung sleep/slept speak/spoke/spoken
        spend/spent stand/stood steal/stole/stolen stick/stuck take/took/taken teach/taught think/thought
        throw/threw/thrown tooth/teeth wear/wore/worn win/won woman/women write/wrote/written
        """
    )
    for form in forms.split("/")
}
"""Base forms that the stemmer does not find."""

CJK_FUNCTION_WORDS = re.compile(
    "为什么|是什么|什么|怎么样|怎么|怎样|如何|多少|哪[个些里儿一种位款]*|请问|告诉我|介绍|一下|一遍|谢谢|你好|您好"
    "|麻烦|知道|可以|关于|另外|还有|是否|[这那][个些款种家]|[我你他她它]们|总结|概括|摘要|对比|比较|区别|来着"
    "|咋[样办]?|[啥俩呗]"
    "|教えて|ください|について|どちら|どっち|どれ|要約|比較|違い|[的了吗呢吧啊呀嘛么是谁我你您它他她这那请何]"
)

ASKS = re.compile(
    r"\b(?:wh(?:at|ich|o|om|ose|en|ere|y)|how)\b"
    r"|什么|怎[么样]|如何|多[少久大长高]|是否|[哪谁啥吗]|几(?!乎)|(?<!任)何|いつ|どこ",
    re.I,
)
"""A word that makes a question."""

ABOUT_THE_TALK = re.compile(
    r"\b(?:subjects?|topics?|questions?|things?|earlier|before|remind|repeat|forg[eo]t|mention\w*|discuss\w*"
    r"|talk\w*|told|regarding|returning to|back (?:to|on)|follow.up|sorry)\b"
    r"|话题|问题|主题|刚才|之前|前面|上面|提到|[聊说问]到?过|[再先]说说?|[想再]问|想知道|顺便问|回到|换回"
    r"|帮我|忘了|不好意思|同时也|以及",
    re.I,
)
"""Words that are more often about the conversation than about its subject."""

REFERS_BACK = re.compile(
    r"(?:It|Its|They|Their|He|His|She|Her|This|These|That|Those|Such|Otherwise)\b"
    r"|[它他她该此]|其(?!他|它|实|次)|这|否则|それ|これ|その|この|同(?:社|製品)|彼"
)
"""The start of a sentence whose subject is in an earlier one."""

PRONOUN = re.compile(
    r"\b(?:its?|they|them|their|he|him|his|she|her|this|these|those|same|that(?= one|\W*$))\b"
    r"|\b(?:(?:first|second|third|fourth|fifth|last) one|the former|the latter)\b"
    r"|第.[个款种台家]|[前后後]者|[つ番]目"
    r"|(?<!其)[它他她]|(?<!应)该|这|那[个些款种台家]|刚才|上面|それ|その|これ|この|あれ",
    re.I,
)
"""A query about something already spoken of."""

CONTINUES = re.compile(
    r"^\W*(?:and|also|so|then|but|what about|how about|what if)\b"
    r"|那|呢\W*$|^(?:还有|另外)|では|じゃあ|は[?？]$",
    re.I,
)
"""A query that continues the last, with the same subject or the same question."""

CORRECTS = re.compile(
    r"^\W*(?:no|nope|sorry|oops)\b|\b(?:meant?|instead|same for)\b"
    r"|不是|不对|错了|[说问指]的是|换成|じゃなくて",
    re.I,
)
"""A query that puts another subject into the last question."""

THE_OTHER = re.compile(
    r"\bthe (?:other|previous)(?: one\b|\W*$)"
    r"|(?:另外?一|[上前]一|(?:前面|之前)的?那)[个款种台家]|もう(?:一つ|ひとつ|一方)",
    re.I,
)
"""A query about the subject before the present one."""

BY_ORDER = re.compile(
    r"\b(?:first|second|third|fourth|fifth|last|earliest|\d(?:st|nd|rd|th))"
    r" (?:one|subject|topic|thing|item|option)\b|\bthe (?:former|latter)(?: is\b|\W*$)"
    r"|\b(?:subject|topic|question|option) (?:number |#)?\d\b"
    r"|第.[个款种项位条](?:话题|主题|[的呢是有在比和跟]|\W*$)|的(?:第.个|那个)|[前后]者",
    re.I,
)
"""An ordinal that surely stands for a subject, unlike that of "the first month"."""

ABOUT_THE_USER = re.compile(
    r"\b(?:(?:did|have|was) I|I (?:said|told|gave|chose|\w+[^e]ed)|my)\b|我[^，。？]{0,6}[的说提]|私の",
    re.I,
)
"""A query about what the user, and not the assistant, has said."""

FIRST_PERSON = re.compile(r"\b(?:i|im|ive|my|mine|we|our)\b|我|咱|俺|本人|家里|私|うち", re.I)
"""A clause about the speaker, or about someone of theirs."""

REWORKS = re.compile(
    r"\b(?:translat\w+|summar\w+|recap\w*|sum (?:\w+ )?up|re(?:phrase|word|write|peat)|short(?:er|en)|simpler"
    r"|(?:say|put|write) (?:that|it|this)|(?:you|u)(?:'ve| have| just)? (?:said|say|told|mentioned|wrote)"
    r"|your (?:last |previous )?(?:answer|reply|message)|(?:our|this) (?:talk|chat|conversation)"
    r"|we(?:'ve| have)? (?:discussed|talked|covered|been over)|so far|the above|tl;?dr)\b"
    r"|翻译|译成|总结|概括|归纳|整理|汇总|回顾|复述|重复|重写|改写|精简|简短|再说一|换个说法|上一?[条句段]"
    r"|[你您](?:刚才?|之前|前面)?(?:说|讲|提)|(?:前面|上面|刚才|今天)都?[说聊讲]|以上内容|[我咱]们.{0,3}[聊谈]|翻訳|要約|まとめ",
    re.I,
)
"""A request to transform earlier messages, such as a translation, which needs no document."""

ALL_OF_IT = re.compile(
    r"\b(?:summar\w+|recap\w*|sum|everything|all|whole|so far|today|talk|chat|conversation|we|above)\b"
    r"|总结|概括|归纳|整理|汇总|回顾|所有|全部|今天|都|聊|以上|要約|まとめ",
    re.I,
)
"""Together with `REWORKS`: the whole conversation is meant, not only the last answer."""

COMPARES = re.compile(
    r"\b(?:compar\w+|differen\w+|differ|versus|vs|both|either|them|the two|these|those"
    r"|the (?!other|former|latter)\w+(?:er|est) one"
    r"|which (?:one|of|is|has|do|should|would|\w+s\b))\b"
    r"|^\W*(?:the )?\w{3,}(?:er|est)(?: one\b| to\b|\W*$)"
    r"|\b(?:than|better|worse|more|less|wins?)\b|[更较最]|一?[点些]儿?\W*$|^谁|哪[边个]"
    r"|对比|比较|相比|区别|差[别异距多]|不同|哪一?[个款种台家]|两[个款者种台家]|[它他]们|俩|二者|分别|各自|谁更"
    r"|どちら|どっち|どれ|比較|比べ|違い|両方",
    re.I,
)

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_NUMERALS = "一二三四五六七八九十"
_POSITIONS = {word: index for words in (_ORDINALS, _NUMERALS) for index, word in enumerate(words)}
_POSITIONS |= dict.fromkeys(("former", "earliest", "前者", "最初", "最先", "最早", "最开始", "一开始"), 0)
_POSITIONS |= dict.fromkeys(("latter", "last", "后者", "後者", "最后", "最後"), -1)
_ORDINAL = re.compile(
    rf"\b({'|'.join(_ORDINALS)}|former|latter|earliest|last(?= one))\b|\b(\d)(?:st|nd|rd|th)\b"
    rf"|\b(?:number|option|no\.|question|topic|subject) ?#?(\d)\b"
    rf"|(?:问题|话题|选项)([{_NUMERALS}\d])(?=[里中的呢])"
    rf"|第\s?([{_NUMERALS}\d])(?![{_NUMERALS}\d])[个款种项条家台本件位]?"
    rf"|([{_NUMERALS}\d])(?:つ|番)目|(前者|[后後]者|最初|最先|最早|[最一]开始|最[后後])",
    re.I,
)


def ordinals(query: str) -> list[tuple[int, str]]:
    """Each position that a query names, from 0 or as -1 for the last, with the words that name it."""
    found = []
    for match in _ORDINAL.finditer(query):
        word = match[match.lastindex or 0].casefold()
        position = int(word) - 1 if word.isdecimal() else _POSITIONS.get(word, 0)
        found.append((position, match[0]))
    return found
