admission: kueue
