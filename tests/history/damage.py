"""Random damage to sound input. It reaches further into a parser than junk does, which fails at the first check."""

ODD_VALUES = [None, 0, -1, 1.5, True, "", "a", "\ud83d", "{", "e" + "9" * 5000, 10**30, float("nan"), [], [[]], {}]
ODD_BYTES = [b"", b"\0" * 9, b"\n", b"\r", b"\xff", b'"', b"\\", b"9" * 5000, b"[" * 5000]


def damaged_value(value, chance, rate):
    """Each part of a JSON value is, at that rate, replaced, left out or repeated."""
    if chance.random() < rate:
        return chance.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: damaged_value(member, chance, rate) for key, member in value.items() if chance.random() >= rate}
    if isinstance(value, list):
        return [damaged_value(item, chance, rate) for item in value * (1 + (chance.random() < rate))]
    return value


def damaged_bytes(data, chance):
    for _ in range(chance.choice([0, 0, 1, 3])):
        start = chance.randint(0, len(data))
        data = data[:start] + chance.choice(ODD_BYTES) + data[start + chance.choice([0, 1, 20]) :]
    return data
