"""Prints suppliers.csv. No supplier is real."""

import random

GRADES = ("poor", "fair", "good", "excellent")
AUDITS = ("failed", "partial", "passed")
SUPPORT = ("none", "email", "phone", "on_site")

chance = random.Random(1)
print("on_time_pct,defects_per_1000,returns_pct,lead_days,audit,support,grade")
for _ in range(400):
    on_time = chance.choice(range(70, 101, 5))
    defects = chance.choice((0, 2, 5, 10, 20))
    lead_days = chance.choice((3, 7, 14, 28))
    audit, support = chance.choice((0, 1, 1, 2, 2, 2)), chance.randrange(len(SUPPORT))
    reliable = on_time >= 90 or (on_time >= 80 and lead_days <= 7)
    if on_time >= 90 and defects <= 5 and audit == 2:
        grade = 3
    elif reliable and defects <= 10 and audit >= 1:
        grade = 2
    else:
        grade = int(on_time >= 80 or (defects <= 2 and support >= 2))
    if chance.random() < 0.02:
        grade = min(max(grade + chance.choice((-1, 1)), 0), 3)
    print(
        on_time,
        defects,
        defects // 10 + 1,
        lead_days,
        AUDITS[audit],
        SUPPORT[support],
        GRADES[grade],
        sep=",",
    )
