"""Verifies the ledger, and exports it as evidence."""
