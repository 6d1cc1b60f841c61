"""A policy of three linked decisions and an amount, with rows, for the tests of the review commands."""

import numpy as np

LOAN = """kb 3
target eligible: yes, no
target risk: good, bad
target rate: number; from 3 to 12
attribute age: number; required
attribute income: number; from 1 to 900; required
attribute debt: number; from 0 to 900; required
attribute records: yes, no; required
let burden = debt / income

decide eligible by first
  minor: if age < 18 then no
  stretched: if burden > 3 then no
otherwise yes

decide risk by score
  odds of good are 50 at 600 points and double every 20 points
  base: always good +520
  clean: if records = no then good +45
  earns: if income > 30 fully at 170 then good +60
  owes: if burden > 1 then good -40
  choose good if points >= 560
otherwise bad

decide rate by unique
  prime: if eligible = yes and risk = good then 3.5 + round(burden, 1)
  subprime: if eligible = yes and risk = bad then 9
  declined: if eligible = no then 12

example "a minor is declined": age = 15, income = 20, debt = 0, records = no gives eligible = no
example: age = 40, income = 200, debt = 100, records = no gives burden = 0.5, rate = 4
"""

HOUSES = """target price: number; from 0
attribute area: number; usually 60, 90, 140
attribute rooms: number; usually 2, 3, 5
attribute place: town 70%, country 30%
decide by score
  base: always +100000
  large: if area > 50 fully at 200 then +150000
  roomy: if rooms >= 4 then +20000
  rural: if place = country then -40000
"""


def applicants(count=400):
    """Rows for LOAN, with the true class of its middle decision alone."""
    random = np.random.default_rng(0)
    table = {"age": random.integers(16, 70, count), "income": random.integers(20, 300, count)}
    table |= {"debt": random.integers(0, 300, count), "records": random.choice(["yes", "no", "no"], count)}
    odds = (table["records"] == "no") * 2 + table["income"] / 100 - (table["debt"] > table["income"]) * 2 - 1
    return table | {"risk": np.where(odds + random.logistic(size=count) > 0, "good", "bad")}


def houses(count=400):
    """Rows whose price is as HOUSES says, give or take 10,000."""
    random = np.random.default_rng(0)
    area, rooms = random.integers(50, 200, count), random.integers(1, 7, count)
    place = random.choice(["town", "town", "country"], count)
    price = 50_000 + 1000 * area + 20_000 * (rooms >= 4) - 40_000 * (place == "country")
    return {"area": area, "rooms": rooms, "place": place, "price": price + random.normal(0, 10_000, count)}
