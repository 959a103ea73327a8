"""What happens to an event: intake, planning, dispatch, receipts and retention."""
