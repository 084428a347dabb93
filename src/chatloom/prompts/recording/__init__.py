"""What is kept of a call: the explanation of its prompt, its bill and its citations."""
