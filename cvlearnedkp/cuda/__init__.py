"""The engine behind `device="cuda"`. Only this package imports PyTorch."""
