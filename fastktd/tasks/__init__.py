"""What each public function does to a problem, and with which method."""
