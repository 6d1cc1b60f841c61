"""Prints loans.csv. No borrower is real."""

import math
import random

HOMES = {"owner": -0.6, "mortgage": -0.4, "rent": 0.3, "family": 0.4}
NO_CREDIT_FILE = -9

chance = random.Random(1)
print("income,card_use_pct,months_on_file,late_payments,home,branch,outcome")
for _ in range(2000):
    income = round(chance.lognormvariate(10.6, 0.45), -2)
    card_use = round(100 * chance.betavariate(1.3, 2))
    months = NO_CREDIT_FILE if chance.random() < 0.08 else chance.randrange(180)
    late_payments = chance.choice((0, 0, 0, 0, 0, 0, 1, 1, 2, 3))
    home = chance.choice(list(HOMES))
    hides_income = chance.random() < 0.07
    risk = -3 + 0.03 * card_use + 0.7 * min(late_payments, 2) + HOMES[home]
    risk += 0.9 if hides_income else -1.2 * (math.log(income) - 10.6)
    risk += -0.8 if months == NO_CREDIT_FILE else 1.2 if months <= 24 else -0.3
    outcome = "bad" if chance.random() < 1 / (1 + math.exp(-risk)) else "good"
    branch = chance.choice(("north", "south", "east", "west"))
    print(
        "" if hides_income else int(income), card_use, months, late_payments, home, branch, outcome, sep=","
    )
