"""The four gates. Each looks at a model and returns a `GateResult`; none records anything."""
