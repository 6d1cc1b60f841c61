from kb.learners.method import Method

METHODS: tuple[Method, ...] = ()
