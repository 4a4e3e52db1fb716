"""The web pages for reviewers. They translate, and never decide."""
