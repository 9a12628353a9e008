import random
from decimal import Decimal

from chaosdyn.observe.findings import archive
from chaosdyn.observe.findings.archive import Archive, fingerprint


def test_it_answers_as_a_dict_would_even_where_an_item_and_a_place_look_alike(monkeypatch):
    monkeypatch.setattr(archive, "SHARDS", 2)
    dice, packed, model = random.Random(1), Archive(), {}
    marks = [fingerprint("T", "I", (str(number),)) for number in range(12)]
    for _ in range(1000):
        item, place = dice.choice(marks), dice.choice(marks)
        packed.remove(item)
        model.pop(item, None)
        if dice.random() < 0.6:
            packed.add(item, place)
            model[item] = place
        asked = dice.choice(marks)
        assert (packed.size, packed.place_of(asked)) == (len(model), model.get(asked))
        assert packed.item_at(asked) == next((item for item, place in model.items() if place == asked), None)


def test_fingerprints_tell_numbers_apart_but_not_their_spellings():
    assert len({fingerprint("T", "I", (Decimal(text),)) for text in ("-1", "-1.0", "-2")}) == 2
