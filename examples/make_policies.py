"""Generates policies.csv: made-up motor policies, with the years that each was in force and its claims."""

import csv
from pathlib import Path

import numpy as np

ROWS = 8_000
ZONES = {"city": 1.6, "suburb": 1.0, "town": 1.0, "country": 0.6}

random = np.random.default_rng(1)
age = random.integers(18, 81, ROWS)
power = (random.lognormal(4.5, 0.35, ROWS) / 5).round().astype(int) * 5
zone = random.choice(list(ZONES), ROWS)
colour = random.choice(["black", "blue", "red", "white"], ROWS)
years = random.uniform(0.2, 3, ROWS).round(1)
rate = 0.12 * 3 ** ((35 - age) / 17).clip(0, 1) * 2 ** ((power - 60) / 100).clip(0, 1)
claims = random.poisson(rate * [ZONES[each] for each in zone] * years)

with Path(__file__).with_name("policies.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["age", "power", "zone", "colour", "years", "claims"])
    writer.writerows(zip(age, power, zone, colour, years, claims, strict=True))
