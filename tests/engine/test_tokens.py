from chaosdyn.engine import tokens


def test_past_the_limit_the_oldest_tokens_go(monkeypatch):
    monkeypatch.setattr(tokens, "MOST_TOKENS", 20)
    known = tokens.Tokens()
    for number in range(100):
        known.remember(str(number), 0)
        assert all(known.knows(str(recent), 1) for recent in range(max(0, number - 19), number + 1))
        assert not known.knows(str(number - 23), 1)
