"""What is made of users' text: keys, search terms, masks and phrases."""
