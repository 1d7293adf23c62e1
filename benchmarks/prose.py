"""Seeded text in the manner of an assistant's replies, with a long-tailed vocabulary."""

import random
from itertools import accumulate, product

THINGS = """parcel quote rota lease boiler permit recipe playlist insurance tyre visa router shelf dentist garden
timesheet licence mortgage workshop printer passport voucher survey contract ferry stocktake pension""".split()
DEEDS = "ordered repaired queued signed returned posted priced measured refused collected filed swapped".split()
PEOPLE = "Ines Dmitri Amara Noor Kofi Yuki Lars Wanjiru Mateo Ruth".split()
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday".split()
SYLLABLES = "ta bel cro mun shi gar pe lod wi nes ka thu ob ry fal dek su van ip zel".split()
NOUNS = THINGS + ["".join(parts) for parts in product(SYLLABLES, repeat=3)]
WEIGHTS = list(accumulate(1 / rank for rank in range(3, len(NOUNS) + 3)))

FACTS = (
    "{person} {deed} the {noun} {noun} on {day}, so the {noun} is settled.",
    "The {noun} for the {noun} costs {sum} and is due on {day}.",
    "I {deed} the {noun} {noun} under {ticket} and told {person}.",
    "We agreed to drop the {noun}, as the {noun} {noun} was {deed} twice.",
    "I will ask {person} about the {noun} {noun} by {day}.",
    "Shall I move the {noun} to {day}?",
)
CHATTER = ("All done.", "Happy to help with anything else.", "One moment, please.")
QUESTIONS = ("What did {person} do about the {noun} {noun}?", "When is the {noun} for the {noun} due?")
OUTPUT = ("{ticket} {deed} {noun}/{noun} in {sum}s", "    {noun}.{noun} = fetch('{noun}', {sum})", "* {person}: {noun}")


class Prose:
    facts, chatter, questions, output, nouns = FACTS, CHATTER, QUESTIONS, OUTPUT, NOUNS
    words = (("person", PEOPLE), ("deed", DEEDS), ("day", WEEKDAYS))
    space, tokenizer = " ", "porter"  # what parts its sentences, and what FTS5 would search it with

    def __init__(self, seed):
        self.random = random.Random(seed)

    def __getitem__(self, slot):
        pick = self.random
        if slot == "noun":
            return pick.choices(self.nouns, cum_weights=WEIGHTS)[0]
        if slot == "sum":
            return f"{pick.randrange(100, 90000) / 100:,.2f}"
        if slot == "ticket":
            return f"{pick.choice(('JOB', 'REF'))}-{pick.randrange(1000, 99999)}"
        return pick.choice(dict(self.words)[slot])

    def one_of(self, templates):
        return self.random.choice(templates).format_map(self)

    def question(self):
        return self.one_of(self.questions)

    def reply(self):
        return self.space.join(self.one_of(self.facts * 2 + self.chatter) for _ in range(self.random.randint(1, 5)))


class CjkProse(Prose):
    """Chinese, with some Japanese and Korean."""

    facts = (
        "{person}在{day}{deed}了{noun}{noun}，所以{noun}已经办妥。",
        "{noun}的{noun}费用是{sum}元，{day}到期。",
        "我{deed}了{noun}{noun}，编号{ticket}，并且通知了{person}。",
        "我会在{day}之前问{person}关于{noun}的事。",
        "{person}さんの{noun}は{sum}円で、{noun}と一緒に届きます。",
        "{person} 님이 {noun} 비용 {sum}원을 결제했습니다.",
    )
    chatter = ("好的。", "还有什么需要帮忙的吗？", "少々お待ちください。")
    questions = ("{person}怎么处理{noun}{noun}的？", "{noun}的{noun}什么时候到期？")
    output = (
        "{ticket} {deed} {noun}/{noun} {sum}s",
        "    {noun}.{noun} = fetch('{noun}', {sum})",
        "* {person}：{noun}",
    )
    nouns = tuple(chr(0x4E00 + rank * 7 % 3001) + chr(0x5A00 + rank * 13 % 2003) for rank in range(len(NOUNS)))
    words = (
        ("person", "王芳 李伟 张敏 陈静 佐藤 田中 鈴木 민준 서연 지호".split()),
        ("deed", "订购 修理 签署 退回 寄出 报价 测量 拒绝 领取 归档 更换".split()),
        ("day", "周一 周二 周三 周四 周五".split()),
    )
    space, tokenizer = "", "trigram"
