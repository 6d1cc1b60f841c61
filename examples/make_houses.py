"""Prints houses.csv. No house is real."""

import random

DISTRICTS = {"centre": 45_000, "riverside": 45_000, "north": 0, "east": 0, "outskirts": -30_000}

chance = random.Random(1)
print("area,age,bedrooms,district,garage,price")
for _ in range(600):
    area, age = chance.randrange(600, 3001, 10), chance.randrange(81)
    bedrooms = max(1, round(area / 600 + chance.gauss(0, 0.6)))
    district, garage = chance.choice(list(DISTRICTS)), chance.random() < 0.4
    price = 130_000 + 70 * area - 1_500 * min(age, 30) + DISTRICTS[district] + 18_000 * garage
    price *= chance.lognormvariate(0, 0.07)
    known_age = age if chance.random() > 0.04 else ""
    print(area, known_age, bedrooms, district, "yes" if garage else "no", int(round(price, -2)), sep=",")
