"""Rules in the forms that other programs run or read."""
