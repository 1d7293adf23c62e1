import pytest
from hypothesis import given
from hypothesis import strategies as st

from throughline.distill.distiller import Toolkit

KEY_LINES = Toolkit("").key_lines


def kept(reply, narration=False):
    return [f"{headings}: {text}" if headings else text for _, headings, text in KEY_LINES.split(reply, narration)[0]]


@pytest.mark.parametrize(
    "reply",
    [
        "HEARTBEAT_OK",
        "**NO_REPLY**",
        "Done. Let me know if you need anything else!",
        "Hi Priya! How can I help you today?",
        "You're welcome, Tom!",
        "Let me check the calendar.",
        "Sure, checking now…",
        "Now let me open the config.",
        "All set!",
        "👍",
        "Merhaba!",
        "Gern geschehen! Sag einfach Bescheid, wenn du noch etwas brauchst.",
        "¡Hola! ¿En qué puedo ayudarte hoy?",
        "好的，请稍等。",
        "承知しました。",
        "```python\nprint('the van is booked')\n```",
        "MEDIA:/tmp/picture.png",
        "---",
    ],
)
def test_noise_is_dropped(reply):
    assert kept(reply) == []


@pytest.mark.parametrize(
    "reply",
    [
        "Backup failed.",
        "It is not done.",
        "Call Dr. Okafor.",
        "Order No. 5 is late. It ships on Monday.",
        "Did the backup run? No.",
        "Should I ask Tom about the lease?",
        "I'll check with the landlord tomorrow.",
        "Let me know if Tuesday suits the dentist.",
        "Let me check again on Friday, because the bank is closed.",
        "Let's run the migration on 14 March.",
        "Let's try the Italian place on Elm Street.",
        "I'm checking your March invoice of 420 EUR now.",
        "Will is out today.",
        "We have a leak.",
        "Now reading glasses are half price.",
        "The report is done.",
        "It is not working. It is working again now.",
        "Backup: ❌",
        "Backup: done.",
        "Checking accounts there have no monthly fee.",
        "Is that report still needed?",
        "Sorry, the shop is closed.",
        "Thanks for paying the deposit of 40 EUR.",
        "Here is the key: under the flowerpot.",
        "The <internal> hostname is db1. The outage ended at 14:00.",
        "4,200",
        "Toplantı yarın saat üçte.",
        "来週の会議は大阪で行います。",
        "ประชุมพรุ่งนี้เช้า",
        "बैठक कल सुबह है।",
    ],
)
def test_a_fact_is_kept_as_written(reply):
    assert kept(reply) == [reply]


@pytest.mark.parametrize(
    ("reply", "lines"),
    [
        ("Sure! The van is booked. Anything else?", ["The van is booked."]),
        ("[[reply_to_current]] The van is booked.\n\nHEARTBEAT_OK", ["The van is booked."]),
        ("<think>Hmm, a van.</think><final>The van is booked.</final>", ["The van is booked."]),
        ("Run this:\n```sh\nrm van\n```\nThe van is gone.", ["Run this:", "The van is gone."]),
        (
            "Still to buy:\n- Milk\n- Eggs\n\nThe shop shuts at six.",
            ["Still to buy: Milk", "Still to buy: Eggs", "The shop shuts at six."],
        ),
        ("## Acme\nPayment is late.\n## Birch\n1. Paid", ["Acme: Payment is late.", "Birch: Paid"]),
        (
            "**Fleet**\n- Van 2\n  - tyres worn\n- Van 3 sold",
            ["Fleet: Van 2", "Fleet: Van 2: tyres worn", "Fleet: Van 3 sold"],
        ),
        (
            "Overdue:\n\n| Client | Sum |\n|---|--:|\n| Acme | 40 |\n| Birch | |",
            ["Overdue: Client: Acme; Sum: 40", "Overdue: Client: Birch"],
        ),
        ("Acme: paid in part. Thanks! The rest is due.", ["Acme: paid in part.", "Acme: The rest is due."]),
        ("Let me walk you through it.\n- Van 3 sold", ["Van 3 sold"]),
        ("Aquí tienes el resumen:\n- Quedan 4 sacos", ["Quedan 4 sacos"]),
        ("Here are the open invoices:\n- Acme", ["Here are the open invoices: Acme"]),
        ("# The backup failed", ["The backup failed"]),
        ("未払い：\n・青葉商事", ["未払い: 青葉商事"]),
        ("## Backup of db-2 failed\nLet me know if you need anything else.", ["Backup of db-2 failed"]),
    ],
)
def test_each_line_can_be_understood_alone(reply, lines):
    assert kept(reply) == lines
    assert kept(reply.replace("\n", "\r\n")) == lines


def test_text_beside_a_call_is_narration_unless_it_has_a_finding():
    assert kept("Katson asiaa kalenterista.", narration=True) == []
    assert kept("The invoice is overdue. I'll send a reminder.", narration=True) == ["The invoice is overdue."]
    assert kept("The backup failed.", narration=True) == ["The backup failed."]
    assert kept("Invoice 4471 is overdue.", narration=True) == ["Invoice 4471 is overdue."]


def test_a_long_paragraph_is_cut_and_nothing_is_lost():
    reply = " ".join(f"Parcel {number} left the depot." for number in range(200)) + " word" * 900
    lines = kept(reply)
    assert " ".join(lines) == reply and max(map(len, lines)) <= 1200


@given(
    st.lists(st.sampled_from(["|", "-", "#", "*", ":", " ", "\n", ".", "?", "。", "a", "Hi", "1", ">", "\t"])).map(
        "".join
    )
)
def test_no_markup_around_a_fact_loses_it(around):
    assert any("4471" in line for line in kept(f"{around}\n\nOrder 4471 is late.\n\n{around}"))


def test_a_users_noise_rules_apply(cli, files):
    cli.write_config("capture_rules/ours.toml", "[noise]\npatterns = ['rounds made']\nwords = 'ahoy matey'")
    files.session().turn("Rounds made at 09:00. Ahoy, matey! The van is booked.")
    cli("run")
    assert cli.texts() == ["The van is booked."]
