"""What an operator does to a tier. Results are data; the commands render them."""
