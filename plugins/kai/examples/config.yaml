batchScheduler: kai-scheduler
