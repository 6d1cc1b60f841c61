"""A policy of three linked decisions, which the tests of the review commands share."""

LOAN = """kb 2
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
