"""What a kind of data must offer, and reading or correcting data of any kind."""
