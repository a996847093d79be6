# frozen_string_literal: true

# Gives jobs a way to tell the test what they did.
class ApplicationJob < ActiveJob::Base
  private

  def note(*facts)
    File.write(Rails.root.join('notes'), "#{JSON.generate(facts)}\n", mode: 'a')
  end
end
