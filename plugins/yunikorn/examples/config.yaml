batchScheduler: yunikorn
