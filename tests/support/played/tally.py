"""How berth's answers compare with what Kubernetes then did."""

from collections import Counter


class Tally:
    """An answer is open if it allows more than one end. A closed one that is not proven may miss a rare end."""

    def __init__(self, name):
        self.name, self.seen, self.wrong, self.missed = name, Counter(), [], []

    def add(self, kind, certainty, *, is_open, agrees, story):
        self.seen.update(["played", kind, certainty, *["open"] * is_open])
        if not agrees:
            (self.wrong if certainty == "proven" else self.missed).append(f"{story} ({certainty})")

    @property
    def played(self):
        return self.seen["played"]

    def show(self):
        counts = {**dict(sorted(self.seen.items())), "wrong": len(self.wrong), "missed": len(self.missed)}
        print(*self.wrong, *self.missed, f"{self.name}: {counts}", sep="\n", flush=True)

    def check(self, *common):
        """Each of the `common` kinds must be among the cases, or agreeing would show little."""
        assert self.wrong == []
        assert len(self.missed) <= 1 + self.played // 100, self.missed
        assert all(self.seen[kind] > self.played / 25 for kind in common), self.seen
        # A few hundred cases measure a share only roughly, so the bound is three standard errors wider.
        assert self.seen["open"] < 0.05 * self.played + (0 if self.played > 1000 else 0.65 * self.played**0.5)
