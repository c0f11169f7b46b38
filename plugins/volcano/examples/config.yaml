batchScheduler: volcano
