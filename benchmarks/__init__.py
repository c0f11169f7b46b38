"""Speed and memory, measured from outside on the test rig. Run these from the repository's root.

python -m benchmarks         operators side by side
python -m benchmarks.soak    thousands of jobs under random faults
python -m benchmarks.top     time `rayop top` on 2,000 workloads
python -m benchmarks.chart   draw the results of the first
"""
