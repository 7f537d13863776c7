"""The pages on which people review calls. docs/dashboard.md describes them."""
