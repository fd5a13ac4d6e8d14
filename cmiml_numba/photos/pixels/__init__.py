"""A photo's pixels, and maps and masks on them."""
