"""One `Message` action for mail and chat. Policies import it from `stopgo.messages`."""
