"""From rows as read to energy per slot of the day. Nothing here judges whether a value is plausible."""
