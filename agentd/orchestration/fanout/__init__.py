"""One prompt for each of many items, on this machine or on several."""
