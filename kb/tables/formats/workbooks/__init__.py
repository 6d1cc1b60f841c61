"""Workbooks. calamine reads their values, and these modules the number formats that it leaves out."""
