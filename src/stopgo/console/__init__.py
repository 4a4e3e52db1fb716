"""The web pages for reviewers. They show the ledger and pass decisions on to `stopgo.review`, which checks them."""
