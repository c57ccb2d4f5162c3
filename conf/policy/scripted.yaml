name: scripted
schema: mjxbigym.evaluation.config.PolicyConfig
