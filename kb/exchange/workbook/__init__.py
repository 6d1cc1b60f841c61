"""Rules as a workbook of decision tables, and back."""
