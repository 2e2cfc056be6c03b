"""The auditor. It believes the trust file and the chain, and nothing that a site says."""
