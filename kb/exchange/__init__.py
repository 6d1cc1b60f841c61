"""Rules in the forms that other programs run, read or write."""
