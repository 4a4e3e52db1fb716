"""One vocabulary for mail and chat. `stopgo.messages` is its public face."""
