name: checkpoints
schema: mjxbigym.evaluation.config.PolicyConfig
