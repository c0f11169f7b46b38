batchScheduler: scheduler-plugins
