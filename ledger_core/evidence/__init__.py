"""The formats that leave a site: evidence bundles, receipts and results."""
