"""How arrays and data frames become the columns that the stream's methods take."""
