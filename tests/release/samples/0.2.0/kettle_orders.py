def get_order(number: str):
    """Look up an order."""
    return {"number": number, "carrier": "Heron", "phone": "000-5550100"}
