"""Pages that prove the record: seals, verification, checkpoints and receipts."""
