"""What a user's Python tool is written against, and where its code is found."""
