"""Other sandboxes' interfaces, on Stockade: `agentscope`, `ai_computer` and `praisonai`."""
