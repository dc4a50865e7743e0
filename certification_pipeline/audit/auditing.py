from certification_pipeline.audit.commands import export, period_of, rebuild, verify

__all__ = ["export", "period_of", "rebuild", "verify"]
