"""`toolhub serve --demo`: a small shop of made-up data, with tools that really change it."""
