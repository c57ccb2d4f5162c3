name: idle
schema: mjxbigym.evaluation.config.PolicyConfig
